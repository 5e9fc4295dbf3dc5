// Recognises mouse, pen and touch gestures on a viewport: hover, click, drag, wheel and pinch.

const MIDDLE_BUTTON = 1;
const RIGHT_BUTTON = 2;
const DRAG_THRESHOLD_PX = 5;
const ZOOM_PER_WHEEL_PIXEL = 0.002;
const TOUCHPAD_PINCH_GAIN = 5;
const PIXELS_PER_WHEEL_LINE = 30;

/**
 * Reports gestures to `handler`, with points in CSS pixels of `viewport`:
 * `handleHover(point or null)`, `handleClick(point, isSecondary)`, `panAndZoom(from, to, factor)`
 * and, while `handler.drawsBox`, `previewBox(corners or null)` and `handleBox(corners)`.
 */
export function bindPointerInput(viewport, handler) {
  const activePointers = new Map();

  /** Where the pointer went down, until the gesture becomes a drag or a pinch. */
  let clickPoint = null;

  /** The first corner, while the gesture can draw a box. */
  let boxOrigin = null;

  const getPoint = (event) => {
    const { left, top } = viewport.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  };

  viewport.onpointerdown = (event) => {
    if (event.button > RIGHT_BUTTON) return;
    viewport.setPointerCapture(event.pointerId);
    activePointers.set(event.pointerId, getPoint(event));
    clickPoint = activePointers.size === 1 ? getPoint(event) : null;
    boxOrigin = handler.drawsBox && !event.button && !event.shiftKey ? clickPoint : null;
    handler.previewBox(null);
  };
  viewport.oncontextmenu = (event) => event.preventDefault();

  viewport.onpointermove = (event) => {
    const point = getPoint(event);
    if (!activePointers.has(event.pointerId)) return handler.handleHover(point);
    if (clickPoint && getDistance(clickPoint, point) < DRAG_THRESHOLD_PX) return;
    clickPoint = null;
    const before = measureGesture(activePointers);
    const after = measureGesture(activePointers.set(event.pointerId, point));
    viewport.classList.add("dragging");
    handler.handleHover(null);
    if (boxOrigin) handler.previewBox([boxOrigin, point]);
    else handler.panAndZoom(before, after, after.span / before.span);
  };

  viewport.onpointerup = viewport.onpointercancel = (event) => {
    const isComplete = activePointers.delete(event.pointerId) && event.type === "pointerup";
    if (isComplete && clickPoint && event.button !== MIDDLE_BUTTON) {
      handler.handleHover(clickPoint);
      handler.handleClick(clickPoint, event.button === RIGHT_BUTTON || event.altKey);
    } else if (isComplete && boxOrigin) {
      handler.handleBox([boxOrigin, getPoint(event)]);
    }
    boxOrigin = null;
    handler.previewBox(null);
    viewport.classList.remove("dragging");
  };

  // Every tap ends with pointerleave, which must not hide the tapped region's properties.
  viewport.onpointerleave = (event) => {
    if (event.pointerType !== "touch") handler.handleHover(null);
  };

  viewport.onwheel = (event) => {
    event.preventDefault();
    // A touchpad reports a pinch as a wheel event with ctrlKey and a small delta.
    const gain = event.deltaMode ? PIXELS_PER_WHEEL_LINE : event.ctrlKey ? TOUCHPAD_PINCH_GAIN : 1;
    const point = getPoint(event);
    handler.panAndZoom(point, point, Math.exp(-event.deltaY * gain * ZOOM_PER_WHEEL_PIXEL));
  };
}

const getDistance = (first, second) => Math.hypot(first.x - second.x, first.y - second.y);

/** Returns the midpoint of the first two pointers and their distance (1 for one pointer). */
function measureGesture(pointers) {
  const [first, second = first] = pointers.values();
  return {
    x: (first.x + second.x) / 2,
    y: (first.y + second.y) / 2,
    span: getDistance(first, second) || 1,
  };
}
