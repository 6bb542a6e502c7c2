"""SAP systems, read through their standard interfaces. Nothing is installed in them."""
