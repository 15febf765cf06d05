# Data-parallel over the devices of one machine. optim.batch_size is the total.
devices: 2
