"""Delivering messages to owners."""
