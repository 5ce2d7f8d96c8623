// Tetrahedra on a ball: all of Θ = (a, w, b), or three inner weights. Make it with: gmsh -3 ball.geo
SetFactory("OpenCASCADE");
Sphere(1) = {0, 0, 0, 6};
Field[1] = MathEval;
Field[1].F = "1.15 + 0.04 * (x^2 + y^2 + z^2)";
Background Field = 1;
Mesh.MeshSizeExtendFromBoundary = 0;
Mesh.MeshSizeFromPoints = 0;
