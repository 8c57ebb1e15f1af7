import networkx as nx

graph = nx.path_graph(2500)
print(sum(len(set(nx.non_neighbors(graph, node))) for node in graph))
