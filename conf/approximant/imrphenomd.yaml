# @package _global_
# The paper's second approximant.
approximant: IMRPhenomD
