"""The data set of `protocol=lvk`: mergers as LIGO and Virgo observe them."""
