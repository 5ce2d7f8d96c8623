// Quadrilaterals on a square of the inner weights (w, b), finer along both axes. Make it with: gmsh -2 graded-box.geo
Point(1) = {-6, -6, 0}; Point(2) = {6, -6, 0}; Point(3) = {6, 6, 0}; Point(4) = {-6, 6, 0};
Line(1) = {1, 2}; Line(2) = {2, 3}; Line(3) = {3, 4}; Line(4) = {4, 1};
Curve Loop(1) = {1, 2, 3, 4};
Plane Surface(1) = {1};
Transfinite Curve{1, 2, 3, 4} = 13 Using Bump 4;
Transfinite Surface{1};
Recombine Surface{1};
