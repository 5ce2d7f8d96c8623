# Large packages that only some tests and one demo use. `make extras` adds them to .conda/.
channels:
  - conda-forge
dependencies:
  - pytorch-cpu
  - vtk-base
  - selenium
