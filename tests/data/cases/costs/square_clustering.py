import networkx as nx

print(round(sum(nx.square_clustering(nx.complete_graph(36)).values()), 6))
