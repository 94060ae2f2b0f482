"""How a catalog differs from its baseline, leaving out what migrations explain."""
