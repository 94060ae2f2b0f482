"""Plan and verdict: pure functions of changes, graph, policy, decisions and a clock."""
