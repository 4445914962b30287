"""Stores that own their data and their transactions."""
