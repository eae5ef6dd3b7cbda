"""The keys that change what one viewer shows rather than the run: mirroring, and stepping through a search."""

from functools import cached_property

from activevision import actions
from activevision.actions import Action
from activevision.display import key_bindings
from activevision.display.overlay import RenderedFrame
from activevision.display.render_state import RenderState
from activevision.display.search_steps import SearchStep, build_search_steps
from activevision.display.search_view import render_search_step
from activevision.display.viewport import Size

_STEP_INCREMENTS = {"s": 1, "right": 1, ".": 1, "left": -1, ",": -1}
_SEARCH_KEY_HINT = "← → Esc".replace(" ", "\N{NO-BREAK SPACE}")


class SearchWalkthrough:
    """One frame, and the current step of its search. The search runs at the first `render_step`, on that thread."""

    def __init__(self, state: RenderState) -> None:
        self.step_index = 0
        self._state = state
        self._step_count: int | None = None  # unknown until the search has run

    @property
    def is_at_last_step(self) -> bool:
        """Whether no step follows the current one."""
        return self.step_index + 1 == self._step_count

    def move_by(self, step_count: int) -> None:
        """Move forwards or, if `step_count` is negative, backwards, but not beyond either end."""
        self.step_index = max(self.step_index + step_count, 0)
        if self._step_count:
            self.step_index = min(self.step_index, self._step_count - 1)

    def render_step(self, size: Size, *, mirror: bool, show_caption: bool) -> tuple[RenderedFrame, str]:
        """Return the current step on an image of `size`, and its caption."""
        self._step_count = len(self._steps)
        self.move_by(0)
        index = self.step_index
        caption = f"Step {index + 1} of {self._step_count}. {self._steps[index].caption}"
        drawn_caption = f"{caption} ({_SEARCH_KEY_HINT})" if show_caption else ""
        rendered = render_search_step(self._state.frame, self._steps[index], size, mirror=mirror, caption=drawn_caption)
        return rendered, caption

    @cached_property
    def _steps(self) -> list[SearchStep]:
        return build_search_steps(self._state)


class ViewControls:
    """Handles a viewer's own keys, and maps the others to actions.

    A file or the demo is paused during a walkthrough. A real-time run continues behind it, so that a head keeps its
    target.
    """

    def __init__(self, *, mirror: bool) -> None:
        self.mirror = mirror
        self.walkthrough: SearchWalkthrough | None = None
        self._has_paused_run = False

    def handle_key(self, key: str, state: RenderState) -> list[Action]:
        """Return the actions of `key`. During a walkthrough, a key that addresses the run closes it first."""
        if key == "m":
            self.mirror = not self.mirror
            return []
        action = key_bindings.map_key_to_action(key, state)
        if (walkthrough := self.walkthrough) is None:
            return self._open_walkthrough(state) if key == "s" else [action] if action else []
        if key in ("escape", "space") or (key == "s" and walkthrough.is_at_last_step):
            return self._close_walkthrough(state)
        if key in _STEP_INCREMENTS:
            walkthrough.move_by(_STEP_INCREMENTS[key])
            return []
        return [*self._close_walkthrough(state), action] if action else []

    def _open_walkthrough(self, state: RenderState) -> list[Action]:
        self.walkthrough = SearchWalkthrough(state)
        self._has_paused_run = not (state.status.real_time or state.status.paused)
        return [actions.Pause()] if self._has_paused_run else []

    def _close_walkthrough(self, state: RenderState) -> list[Action]:
        self.walkthrough = None
        return [actions.Pause()] if self._has_paused_run and state.status.paused else []
