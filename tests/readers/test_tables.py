"""Tables as people save them give the clean table's answer, or a message with the line."""

import numpy as np
import pandas as pd
import pytest

import meanfield as mf

STATES = "state,x\nété,-0.5\nhiver,0.5\n"
MOVES = """state,next_state,probability,reward,terminated
été,été,0.5,1.5,false
été,hiver,0.5,0,false
hiver,été,0.25,-2,false
hiver,end,0.75,4,true
"""
VALUE = np.linalg.solve(np.eye(2) - 0.9 * np.array([[0.5, 0.5], [0.25, 0]]), [0.75, 2.5])


@pytest.fixture
def read(tmp_path):
    def read(moves=MOVES, states=STATES, policy=None, encoding="utf-8"):
        for name, text in {"moves": moves, "states": states, "policy": policy or ""}.items():
            (tmp_path / f"{name}.csv").write_bytes(text.encode(encoding))
        policy = policy and tmp_path / "policy.csv"
        return mf.Process.from_tables(tmp_path / "moves.csv", tmp_path / "states.csv", 0.9, policy)

    return read


SAVED_AS = {
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "headings": lambda text: text.replace("next_state", "Next State").replace("state", " STATE"),
    "capitals": lambda text: text.replace("true", "TRUE").replace("false", "FALSE"),
    "title": lambda text: 'The "state, by season\nstate\n,,\n' + text,
    "blank rows": lambda text: text.replace("\n", "\r\n\r\n,,\r\n"),
    "trailing commas": lambda text: text.replace("\n", ",,\n"),
    "fractions": lambda text: text.replace("0.25", "1/4").replace("0.75", "75%").replace("-", "−"),
    "row numbers": lambda text: "".join(f"{i or ''},{line}\n" for i, line in enumerate(text.splitlines())),
    "repeated rows": lambda text: text.replace("hiver,end,0.75,4,true", "hiver,end,0.5,6,true\nhiver,été,0.25,0,true"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_ways_of_saving(read, form):
    process = read(SAVED_AS[form](MOVES), SAVED_AS[form](STATES))
    np.testing.assert_allclose(process.true_value, VALUE, atol=1e-14)
    assert (process.inputs.tolist(), process.notes) == ([[-0.5], [0.5]], ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert read(encoding=encoding).names == ("été", "hiver")


def test_rounded_probabilities_are_renormalised_and_reported(read):
    process = read(MOVES.replace("0.5", "0.499"))
    np.testing.assert_allclose(process.true_value, VALUE, atol=1e-14)
    assert "0.998, for state été" in process.notes[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.25", "0.24", "lines 4, 5: the probabilities of state hiver sum to 0.99"),
        ("0.25", "-0.25", "line 4: probability is '-0.25'"),
        ("1.5", "NaN", "line 2: reward is 'NaN'"),
        ("1.5", "", "line 2: reward is empty"),
        ("1.5", "1,5", "line 2: the row's 6 cells"),
        ("1.5", '"1,500"', "line 2: reward is '1,500'"),
        ("true", "maybe", "line 5: terminated is 'maybe'"),
        ("terminated", "terminal", "line 1.*Did you mean 'terminated'"),
        ("terminated", "reward", "line 1: column 5"),
        ("reward", "r", "no row has the headings"),
        ("été,hiver", "été,hivre", "line 3.*Did you mean 'hiver'"),
        ("\nhiver", "\nété", "no transition leaves hiver"),
    ],
)
def test_bad_transitions(read, old, new, message):
    with pytest.raises(mf.InputError, match=rf"moves\.csv.*{message}"):
        read(MOVES.replace(old, new))


@pytest.mark.parametrize(
    ("states", "message"),
    [
        (STATES + "été,1\n", "line 4.*Line 2 has it too"),
        ("state;x\nété;1.000\nhiver;2\n", "line 2.*thousands"),
        ("state,start\nété,1\nhiver,0\n", "no input column"),
        ("state,x\n", "no rows"),
    ],
)
def test_bad_states(read, states, message):
    with pytest.raises(mf.InputError, match=rf"states\.csv.*{message}"):
        read(states=states)


def test_policies(read):
    moves = "state,action,next_state,probability,reward\nété,go,hiver,1,4\nété,stay,été,1,0\nhiver,go,été,1,1\n"
    assert read(moves).r.tolist() == [2, 1]
    mixed = read(moves, policy="state,action,probability\nété,go,0.25\nété,stay,0.75\nhiver,go,1\nhiver,stay,0\n")
    assert (mixed.r.tolist(), mixed.mu.round(12).tolist()) == ([1, 1], [0.8, 0.2])
    assert read(moves, policy="state,action\nété,go\nhiver,go\n").r.tolist() == [4, 1]
    for rows, message in [
        ("été,go\n", "no action for hiver"),
        ("été,go\nhiver,stay\n", "line 3: state hiver has no action stay"),
        ("été,go\nété,stay\nhiver,go\n", "lines 2, 3.*sum to 2"),
    ]:
        with pytest.raises(mf.InputError, match=rf"policy\.csv.*{message}"):
            read(moves, policy="state,action\n" + rows)


@pytest.mark.parametrize("heading", ["index", "Unnamed: 0", "level_0", "ID", "#", "...1", "row_nr", "State ID"])
@pytest.mark.parametrize("layout", ["{},state,x\n7,été,-0.5\n3,hiver,0.5\n", "state,x,{}\nété,-0.5,0\nhiver,0.5,1\n"])
def test_row_numbers_are_no_input(read, heading, layout):
    process = read(states=layout.format(heading))
    assert process.inputs.tolist() == [[-0.5], [0.5]]
    assert f"{heading!r} numbers the rows" in process.notes[0]


@pytest.mark.parametrize("heading", ["x", "level", "level1", "row", "position", "0", "height"])
def test_an_input_may_be_whole_numbers(read, heading):
    assert read(states=f"state,{heading}\nété,0\nhiver,1\n").inputs.tolist() == [[0], [1]]


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ("X,state,x\n1,été,-0.5\n2,hiver,0.5\n", "'X' may not be meant as an input. It counts the rows"),
        ("state,x,starts\nété,-0.5,1\nhiver,0.5,0\n", "Did you mean 'start'"),
        ("state,x,terminal\nété,-0.5,1\nhiver,0.5,0\n", "'terminal' may not be meant"),
        (STATES + "Total,0\n", "line 4.*adds up the others"),
        ("index,state\n0,été\n1,hiver\n", "no input column"),
    ],
)
def test_doubtful_inputs_are_refused(read, states, message):
    with pytest.raises(mf.InputError, match=message):
        read(states=states)


def test_tables_as_pandas_writes_them(tmp_path):
    moves = pd.DataFrame(
        [
            (0, 0, 1, 0.8, 1, False),
            (0, 0, None, 0.2, 0, True),
            (0, 0, 0, 1 - 0.8 - 0.2, 0, False),
            (1, 1, 0, 1, 2, False),
        ],
        columns=["state", "action", "next_state", "probability", "reward", "terminated"],
    )
    states = pd.DataFrame({"state": [0.0, 1.0], "x": [-1, 1]})
    moves.reset_index().to_csv(tmp_path / "moves.csv")
    assert "1.0,0.8" in (tmp_path / "moves.csv").read_text()
    for tables in [(tmp_path / "moves.csv", states), (moves, states.set_index("state"))]:
        np.testing.assert_allclose(mf.Process.from_tables(*tables, 0.5).true_value, [2, 3])
