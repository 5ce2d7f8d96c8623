# Large packages that only some tests and one demo use. `make extras` adds them to .conda/.
channels:
  - conda-forge
dependencies:
  - pytorch-cpu
  - vtk-base
  - selenium
  - sqlite >=3.46  # VTK otherwise brings a 2020 build, whose library replaces the one that Python needs
