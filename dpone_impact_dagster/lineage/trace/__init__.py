"""Following changes through the graph to a blast radius."""
