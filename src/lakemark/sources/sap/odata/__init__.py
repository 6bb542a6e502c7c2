"""SLT queues, extractors and other entity sets, over OData V2 and V4."""
