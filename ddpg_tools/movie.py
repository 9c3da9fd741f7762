"""An episode as a GIF or in a window, drawn by the environment itself."""

import itertools
import math
import os
import sys
from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np

from ddpg_io import DDPGError, PathLike, replacing
from ddpg_np import Step
from ddpg_tools.environment import Environment
from ddpg_tools.saved import SavedRun
from ddpg_tools.scoring import Controller, play

SIDE, MOST_FRAMES = 320, 1000  # pixels and frames at most, which bounds the memory and the file


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ["DISPLAY", "WAYLAND_DISPLAY"]))


def prepare_offscreen() -> None:
    """Call before any environment is made: pygame and MuJoCo read these as they load."""
    if not has_display():
        os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")  # under "dummy", some draw nothing
        os.environ.setdefault("MUJOCO_GL", "egl")


class Frames(gym.Wrapper[Any, Any, Any, Any]):
    """Whatever the environment draws, as RGB bytes at a known rate."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.metadata = {"render_modes": [], "render_fps": env.metadata.get("render_fps") or 30}

    def render(self) -> Any:
        try:
            pixels = np.asarray(self.env.render())
        except gym.error.DependencyNotInstalled as error:
            raise DDPGError(str(error)) from error
        if pixels.ndim not in (2, 3) or pixels.shape[2:] not in [(), (3,), (4,)]:
            raise DDPGError("render() must return an array of shape (height, width, 3)")
        if pixels.dtype.kind == "f" and pixels.max() <= 1:
            pixels = 255 * pixels
        rgb = pixels[..., :3] if pixels.ndim == 3 else np.dstack([pixels] * 3)
        return rgb if rgb.dtype == np.uint8 else rgb.clip(0, 255).astype(np.uint8)


def rendering(run: SavedRun, *modes: str) -> Environment:
    """The run's environment, in the first of `modes` that it has."""
    if run.played_in.render_mode in modes:  # the class fixes it, and may take no such argument
        return run.environment()
    if not (usable := [x for x in modes if x in run.played_in.metadata.get("render_modes", [])]):
        raise DDPGError(f"{run.played_in.name} has no {modes[-1]!r} among its render modes")
    return run.environment(render_mode=usable[0])


def save_gif(controller: Controller, env: Environment, path: PathLike, episode: int = 0) -> None:
    from PIL import Image

    source, frames, steps = Frames(env), [], itertools.count()
    fps = source.metadata["render_fps"]
    every = math.ceil(fps / 50)  # viewers slow down a GIF that is over 50 frames a second

    def draw(episode: int, step: Step) -> bool:
        if next(steps) % every == 0:
            image = Image.fromarray(source.render())
            image.thumbnail((SIDE, SIDE))
            frames.append(image.quantize(32))
        return len(frames) == MOST_FRAMES

    play(controller, env, 1, episode, draw)
    # A GIF counts in hundredths of a second. Rounding each frame's end keeps the pace true.
    times = np.diff(10 * np.round(np.arange(len(frames) + 1) * 100 * every / fps)).tolist()
    options = {"append_images": frames[1:], "duration": times if frames[1:] else times[0]}
    with replacing(path) as file:
        frames[0].save(file, "GIF", save_all=True, loop=0, **options)
    print(f"Saved {path}" + f", which stops at {MOST_FRAMES} frames" * (len(frames) == MOST_FRAMES))


def watch(run: SavedRun, first: int) -> None:
    def window_closed(episode: int, step: Step) -> bool:
        """Gymnasium's pygame windows ignore their own close button."""
        pygame = sys.modules.get("pygame")
        return bool(pygame and pygame.display.get_init() and pygame.event.get(pygame.QUIT))

    with closing(rendering(run, "human", "rgb_array")) as env:
        if env.render_mode == "rgb_array":
            env.env = gym.wrappers.HumanRendering(Frames(env.env))
        play(run.policy, env, len(run.score.returns), first, window_closed)
