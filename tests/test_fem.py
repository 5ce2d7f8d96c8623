

def test_a_mesh_far_beyond_the_memory_is_never_built():
    problem = case("gridworld")
    grid = Sizer(problem, fly(problem)).grid(1e-30, most=1e8)
    assert 1e7 < grid.dofs <= 1e8
