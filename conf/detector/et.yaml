# @package _global_
# The Einstein Telescope, ET-B.
detector: ET_B
