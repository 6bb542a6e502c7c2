"""Infor Data Lake, through the Compass query API."""
