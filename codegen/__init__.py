"""The back end: a graph in, source text out. Nothing here touches the machine."""
