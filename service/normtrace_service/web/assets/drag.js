// Dragging sideways across an element, which leaves a finger free to scroll the page.

const SLOP = 8; // pixels that a finger moves before its direction is known

export function onDrag(element, move, release) {
  let start = null;
  let dragging = false;

  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    start = event;
    dragging = event.pointerType === "mouse";
    // Captured, because what is under the pointer may be redrawn.
    element.setPointerCapture(event.pointerId);
    if (dragging) move(event);
  });
  element.addEventListener("pointermove", (event) => {
    if (!start) return;
    const [across, down] = [Math.abs(event.clientX - start.clientX), Math.abs(event.clientY - start.clientY)];
    dragging ||= across > SLOP && across > 2 * down;
    if (dragging) move(event);
  });
  element.addEventListener("pointerup", (event) => {
    if (!start) return;
    const tapped = Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) <= SLOP;
    start = null;
    if (!dragging && !tapped) return;
    move(event);
    release();
  });
  // The browser has taken the gesture for a scroll.
  element.addEventListener("pointercancel", () => (start = null));
}
