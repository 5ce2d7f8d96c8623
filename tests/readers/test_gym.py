"""An environment is read as it steps, or refused."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

import meanfield as mf

read = mf.Process.from_gymnasium


def lake():
    return gym.make("FrozenLake-v1")


class StepCost(gym.Wrapper):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 0.01, *rest


class CostlyHoles(FrozenLakeEnv):
    def step(self, action):
        state, reward, ended, *rest = super().step(action)
        return state, reward or -1.0 * ended, ended, *rest


class LateStart(FrozenLakeEnv):
    starts = (9,)

    def reset(self, **options):
        self.s = self.np_random.choice(self.starts)
        return self.s, {}


class TwoStarts(LateStart):
    starts = (0, 9)


def test_wrappers_of_the_reward_apply_in_order():
    wrapped = wrappers.ClipReward(wrappers.TransformReward(lake(), lambda reward: 10 * reward), 0, 4)
    process = read(wrappers.RecordEpisodeStatistics(wrapped), 0.9)
    np.testing.assert_allclose(process.true_value, 4 * read(lake(), 0.9).true_value)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: StepCost(lake()), "wrapper StepCost"),
        (lambda: wrappers.NormalizeReward(lake()), "wrapper NormalizeReward"),
        (lambda: wrappers.TransformAction(lake(), lambda a: 0, None), "wrapper TransformAction"),
        (lambda: wrappers.FlattenObservation(lake()), "Give that as states"),
        (lambda: wrappers.TransformReward(lake(), np.random.default_rng(0).normal), "several values"),
        (CostlyHoles, "pays -1.0 and ends the episode"),
        (TwoStarts, "Give start"),
    ],
)
def test_changes_that_the_table_lacks_are_refused(make, message):
    with pytest.raises(mf.InputError, match=message):
        read(make(), 0.9)


def test_the_remedies_work():
    assert read(wrappers.FlattenObservation(lake()), 0.9, states=np.eye(16)).inputs.shape == (16, 16)
    assert read(TwoStarts(), 0.9, start=np.isin(np.arange(16), (0, 9))).start[9] == 0.5
    assert read(LateStart(), 0.9).start[9] == 1


@pytest.mark.parametrize(
    ("name", "options"), [("Taxi", {}), ("Taxi", {"is_rainy": True}), ("CliffWalking-v1", {"is_slippery": True})]
)
@pytest.mark.filterwarnings("ignore:.*latest versioned")
def test_reading_leaves_an_environment_as_it_was(name, options):
    environment = gym.make(name, **options)
    state, _ = environment.reset(seed=1)
    generator = environment.np_random.bit_generator.state
    process = read(environment, 0.9)
    np.testing.assert_allclose(process.start, environment.unwrapped.initial_state_distrib)
    assert (environment.unwrapped.s, environment.np_random.bit_generator.state) == (state, generator)
