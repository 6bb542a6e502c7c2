"""Business Warehouse: InfoProviders and BEx queries."""
