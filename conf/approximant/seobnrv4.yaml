# @package _global_
# Made by SEOBNRv4_opt: the same model with a faster integrator.
approximant: SEOBNRv4
