"""What is trained, as LightningModules."""
