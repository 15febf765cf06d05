"""One real or injected event: its data and prior, the network's answer, and FLEX's."""
