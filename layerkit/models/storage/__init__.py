"""Models to and from the plain configs and arrays that `layerkit.saving` reads and writes."""
