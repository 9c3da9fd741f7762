"""An episode as a GIF or in a window, drawn by the environment itself."""

import math
import os
import sys
from contextlib import closing

import gymnasium as gym
import numpy as np

from ddpg_io.disk import PathLike, replacing
from ddpg_io.errors import DDPGError
from ddpg_tools.environment import Environment
from ddpg_tools.saved import SavedRun
from ddpg_tools.scoring import play

SIDE, MOST_FRAMES = 320, 1000  # pixels and frames at most, which bounds the memory and the file


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ["DISPLAY", "WAYLAND_DISPLAY"]))


def prepare_offscreen() -> None:
    """Call before any environment is made: pygame and MuJoCo read these as they load."""
    if not has_display():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("MUJOCO_GL", "egl")


def rendering(run: SavedRun, *modes: str) -> Environment:
    """The run's environment, in the first of `modes` that it has."""
    offered = run.played_in.gym.metadata.get("render_modes", [])
    if not (usable := [mode for mode in modes if mode in offered]):
        raise DDPGError(f"{run.played_in.name} has no {modes[-1]!r} among its render modes")
    return run.environment(render_mode=usable[0])


def save_gif(run: SavedRun, path: PathLike, episode: int) -> None:
    from PIL import Image

    with closing(rendering(run, "rgb_array")) as env:
        fps = env.gym.metadata.get("render_fps") or 30
        every, frames = math.ceil(fps / 50), []  # viewers slow down a GIF that is over 50 a second
        for i, _ in enumerate(play(run.policy, env, episode)):
            if i % every:
                continue
            try:
                pixels = np.asarray(env.gym.render())
            except gym.error.DependencyNotInstalled as error:
                raise DDPGError(str(error)) from error
            if pixels.ndim not in (2, 3) or pixels.shape[2:] not in [(), (3,), (4,)]:
                raise DDPGError("render() must return an array of shape (height, width, 3)")
            if pixels.dtype.kind == "f" and pixels.max() <= 1:
                pixels = 255 * pixels
            image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
            image.thumbnail((SIDE, SIDE))
            frames.append(image.convert("RGB").quantize(32))
            if len(frames) == MOST_FRAMES:
                print(f"The GIF stops at {MOST_FRAMES} frames, which is step {i + 1}")
                break
    with replacing(path) as file:
        # A GIF counts in hundredths of a second. Rounding each frame's end keeps the pace true.
        duration = np.diff(10 * np.round(np.arange(len(frames) + 1) * 100 * every / fps)).tolist()
        frames[0].save(
            file,
            "GIF",
            save_all=True,
            append_images=frames[1:],
            duration=duration if frames[1:] else duration[0],
            loop=0,
        )
    print(f"Saved {path}")


def watch(run: SavedRun, episodes: range) -> None:
    with closing(rendering(run, "human", "rgb_array")) as env:
        if env.gym.render_mode == "rgb_array":
            env.gym.metadata = {"render_fps": 30} | env.gym.metadata
            env.gym = gym.wrappers.HumanRendering(env.gym)
        for episode in episodes:
            total = 0.0
            for step in play(run.policy, env, episode):
                total += step.r
                if _window_closed():
                    return
            print(f"Episode {episode} returned {total:.5g}", flush=True)


def _window_closed() -> bool:
    """Gymnasium's pygame windows ignore their own close button."""
    pygame = sys.modules.get("pygame")
    return bool(pygame and pygame.display.get_init() and pygame.event.get(pygame.QUIT))
