"""The Graph: nodes and edges, changed only by approved decisions."""
