"""Op graphs for people to look at: as networkx graphs, pictures and pages."""
