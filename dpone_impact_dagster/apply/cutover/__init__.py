"""Seeing a rebuilt table into the place of the old one."""
