"""An episode as a GIF or in a window, drawn by the environment itself."""

import math
import os
import sys
from contextlib import closing
from typing import Any

import gymnasium as gym

from ddpg_tools.environment import play
from ddpg_tools.errors import DDPGError
from ddpg_tools.files import replacing
from ddpg_tools.saved import SavedRun

SIDE, MOST_FRAMES = 320, 1000  # pixels and frames at most, which bounds the memory and the file


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ["DISPLAY", "WAYLAND_DISPLAY"]))


def prepare_offscreen() -> None:
    """Call before any environment is made: pygame and MuJoCo read these as they load."""
    if not has_display():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("MUJOCO_GL", "egl")


def require_mode(run: SavedRun, mode: str) -> None:
    with closing(run.environment()) as env:
        if mode not in env.gym.metadata.get("render_modes", []):
            raise DDPGError(f"{run.task} has no {mode!r} among its render modes")


def save_gif(run: SavedRun, path: str, episode: int) -> None:
    from PIL import Image

    require_mode(run, "rgb_array")
    with closing(run.environment(render_mode="rgb_array")) as env:
        fps = env.gym.metadata.get("render_fps") or 30
        every, frames = math.ceil(fps / 50), []  # viewers slow down a GIF that is over 50 a second
        for i, _ in enumerate(play(run.policy.act, env, episode)):
            if i % every:
                continue
            try:
                pixels: Any = env.gym.render()
            except gym.error.DependencyNotInstalled as error:
                raise DDPGError(str(error)) from error
            image = Image.fromarray(pixels)
            image.thumbnail((SIDE, SIDE))
            frames.append(image.convert("RGB").quantize(32))
            if len(frames) == MOST_FRAMES:
                print(f"The GIF stops at {MOST_FRAMES} frames, which is step {i + 1}")
                break
    with replacing(path) as file:
        duration = 10 * round(100 * every / fps)  # a GIF counts in hundredths of a second
        frames[0].save(
            file, "GIF", save_all=True, append_images=frames[1:], duration=duration, loop=0
        )
    print(f"Saved {path}")


def watch(run: SavedRun, episodes: range) -> None:
    require_mode(run, "human")
    with closing(run.environment(render_mode="human")) as env:
        for episode in episodes:
            total = 0.0
            for step in play(run.policy.act, env, episode):
                total += step.r
                if _window_closed():
                    return
            print(f"Episode {episode} returned {total:.5g}", flush=True)


def _window_closed() -> bool:
    """Gymnasium's pygame windows ignore their own close button."""
    pygame = sys.modules.get("pygame")
    return bool(pygame and pygame.display.get_init() and pygame.event.get(pygame.QUIT))
