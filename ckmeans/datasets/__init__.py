"""Internal: the rows of a fit, stored in local or Dask shards, and the map-reduce operations on them."""
