"""Deep Q-learning (Mnih et al., 2015) from pixels, with a loop of its own: a paddle learns to catch a bouncing ball."""

import argparse
from collections import deque

import numpy as np

import layerkit as keras
from layerkit import layers, ops

SIZE, DISCOUNT = 10, 0.9
STARTS = [(ball, drift, paddle) for ball in range(SIZE) for drift in (-1, 0, 1) for paddle in range(SIZE - 1)]


class Game:
    """The ball falls a row a step, and drifts sideways between the walls. The paddle is two pixels wide."""

    def __init__(self, ball, drift, paddle):
        self.row, self.ball, self.drift, self.paddle = 0, ball, drift, paddle
        self.screen = np.stack([self.draw()] * 2, axis=-1)  # the last two frames, which show the drift

    def draw(self):
        frame = np.zeros((SIZE, SIZE), "float32")
        frame[self.row, self.ball] = frame[-1, self.paddle : self.paddle + 2] = 1
        return frame

    def step(self, action):
        """Moves the paddle left (0), not at all (1) or right (2). The reward is 0 until the ball lands, then +-1."""
        self.paddle = min(max(self.paddle + action - 1, 0), SIZE - 2)
        if not 0 <= self.ball + self.drift < SIZE:
            self.drift = -self.drift
        self.row, self.ball = self.row + 1, self.ball + self.drift
        self.screen = np.stack([self.screen[..., 1], self.draw()], axis=-1)
        return 0 if self.row < SIZE - 1 else 1 if 0 <= self.ball - self.paddle < 2 else -1


def play(model, starts, exploration, rng):
    """Plays games side by side. Returns their moves, each `(screen, action, reward, next screen)`."""
    games, moves = [Game(*start) for start in starts], []
    for _ in range(SIZE - 1):
        actions = model.predict_on_batch(np.stack([game.screen for game in games])).argmax(1)
        actions = np.where(rng.random(len(games)) < exploration, rng.integers(3, size=len(games)), actions)
        moves += [(game.screen, move, game.step(move), game.screen) for game, move in zip(games, actions, strict=True)]
    return moves


def share_caught(model, exploration, rng):
    return sum(reward == 1 for _, _, reward, _ in play(model, STARTS, exploration, rng)) / len(STARTS)


def learn(model, target, optimizer, moves):
    screens, actions, rewards, next_screens = map(np.array, zip(*moves, strict=True))
    goals = np.where(rewards != 0, rewards, DISCOUNT * target.predict_on_batch(next_screens).max(1))
    with keras.GradientTape() as tape:
        values = model(screens, training=True)[np.arange(len(moves)), actions]
        loss = ops.mean(keras.losses.huber(goals, values))
    gradients = tape.gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))


def main(rounds=400, seed=0):
    keras.utils.set_random_seed(seed)
    rng = np.random.default_rng(seed)
    model = keras.Sequential(
        [
            keras.Input((SIZE, SIZE, 2)),
            layers.Conv2D(16, 3, padding="same", activation="relu"),
            layers.Conv2D(32, 3, strides=2, padding="same", activation="relu"),
            layers.Flatten(),
            layers.Dense(64, activation="relu"),
            layers.Dense(3),
        ]
    )
    target, optimizer = keras.models.clone_model(model), keras.optimizers.Adam(1e-3)
    memory = deque(maxlen=10_000)
    for done in range(rounds):
        if done % 5 == 0:
            target.set_weights(model.get_weights())
        memory += play(model, rng.choice(STARTS, 8), max(0.1, 1 - 2 * done / rounds), rng)
        for batch in rng.integers(len(memory), size=(8, 64)):
            learn(model, target, optimizer, [memory[index] for index in batch])
    learnt, by_chance = share_caught(model, 0, rng), share_caught(model, 1, rng)
    print(f"Of all {len(STARTS)} starts, it catches {learnt:.1%}; random moves catch {by_chance:.1%}.")
    return learnt


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=400, help="of 8 games and 8 updates")
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
