# @package _global_
# FLEX as its authors ran it (Negri and Samajdar, arXiv:2509.17606): nine parameters, a KDE design of 1e5 points,
# 700 epochs a cycle on the squared error of L, and eryn. The guard and the fresh draw stay on.
marginalise: distance_phase
flex:
  design: {method: kde, prior_calls: 10000, stage_calls: 3000, calls: 100000}
  training:
    width: 64
    blocks: 4
    guided: false
    loss: linear
    optimiser: adamax
    learning_rate: 5.0e-3
    batch_size: 512
    epochs: 700
    restarts: 2
    l1: 1.0e-6
  sampler: eryn
  check_samples: 5000
  samples: 5000
  retrain_calls: 20000
  retrain_temperature: 4
  refine_stages: 0
  max_cycles: 6
  max_calls: 200000
