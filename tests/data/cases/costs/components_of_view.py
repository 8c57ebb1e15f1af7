import networkx as nx

graph = nx.DiGraph((n, n + 1) for n in range(0, 1200, 2))
view = nx.subgraph_view(graph, filter_node=lambda node: node % 7)
print(len(list(nx.weakly_connected_components(view))))
