"""Clusters and topics in networks whose nodes carry text."""
