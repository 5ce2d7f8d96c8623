// Hexahedra on a cube: all of Θ = (a, w, b), or three inner weights. Make it with: gmsh -3 cube.geo
SetFactory("OpenCASCADE");
Box(1) = {-5.5, -5.5, -5.5, 11, 11, 11};
Transfinite Curve{:} = 9 Using Bump 3;
Transfinite Surface{:};
Recombine Surface{:};
Transfinite Volume{1};
