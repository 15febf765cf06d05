# Data-parallel over the devices of one machine, or with +trainer.num_nodes of several. optim.batch_size is the total.
devices: 2
