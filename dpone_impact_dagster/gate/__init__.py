"""The use cases, behind one service."""
