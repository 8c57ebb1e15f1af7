import networkx as nx

nodes = 1200
size = bytes(63 + part for part in (63, 0, nodes >> 6, nodes & 63))
print(nx.from_graph6_bytes(size + b"?" * (nodes * (nodes - 1) // 12)))
