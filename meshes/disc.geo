// Triangles on a disc of the inner weights (w, b), finer near the origin. Make it with: gmsh -2 disc.geo
SetFactory("OpenCASCADE");
Disk(1) = {0, 0, 0, 6};
Physical Surface("inner weights") = {1};
Physical Curve("wall") = {1};
Field[1] = MathEval;
Field[1].F = "0.7 + 0.025 * (x^2 + y^2)";
Background Field = 1;
Mesh.MeshSizeExtendFromBoundary = 0;
