"""A source, a target and an aliaser whose every fault a test can order. They are found like anyone's extensions."""
