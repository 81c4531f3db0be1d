// The timeline's lane for `p_end`: its curve, its threshold, and where a silence timer would fire.

const SILENCE_TIMER_SECONDS = 0.5; // also in the legend
const MAX_CURVE_GAP_SECONDS = 0.2; // between the points of one curve

// `view` is the timeline's. The lane spans the canvas from `top` to `bottom`, in pixels.
export function drawEndpointLane(view, top, bottom, threshold) {
  const { context, setColor } = view;
  const toY = (probability) => bottom - (bottom - top) * probability;
  setColor("border");
  context.fillRect(0, bottom, view.width, 1);
  drawThreshold(view, toY, threshold);
  drawCurves(view, toY);
  drawTimerMarks(view, top, bottom);
  for (const { at, p_end, reason } of view.getVisible("turn")) {
    if (p_end !== null && reason !== "flush") view.drawRing(view.toX(at), toY(p_end));
  }
}

// Past turns keep the threshold that they had. The current one applies after the last of them.
function drawThreshold(view, toY, threshold) {
  if (!threshold) return;
  const { context, width, toX, getItems, getVisible, setColor, setFont } = view;
  const points = getVisible("p_end").filter((point) => point.threshold);
  const lastPoint = getItems("p_end").at(-1);
  const isLastVisible = !points.length || points.at(-1) === lastPoint;
  context.beginPath();
  let x = 0;
  for (const point of points) {
    context.lineTo(x, toY(point.threshold));
    context.lineTo((x = toX(point.at)), toY(point.threshold));
  }
  const y = toY(isLastVisible ? threshold : points.at(-1).threshold);
  context.lineTo(x, y);
  context.lineTo(width, y);
  setColor("muted");
  context.lineWidth = 1;
  context.setLineDash([4, 4]);
  context.stroke();
  context.setLineDash([]);
  const leftThreshold = points[0]?.threshold ?? threshold;
  setFont("11px");
  context.fillText(`threshold ${leftThreshold.toFixed(2)}`, 14, toY(leftThreshold) - 8);
}

function drawCurves({ context, toX, getVisible, setColor }, toY) {
  const curves = [];
  for (const point of getVisible("p_end")) {
    const previous = curves.at(-1)?.at(-1);
    if (previous && point.at - previous.at < MAX_CURVE_GAP_SECONDS) curves.at(-1).push(point);
    else curves.push([point]);
  }
  setColor("p-end");
  context.lineWidth = 2;
  for (const points of curves) {
    context.beginPath();
    for (const { at, p_end } of points) context.lineTo(toX(at), toY(p_end));
    context.stroke();
    context.lineTo(toX(points.at(-1).at), toY(0));
    context.lineTo(toX(points[0].at), toY(0));
    context.globalAlpha = 0.16;
    context.fill();
    context.globalAlpha = 1;
  }
}

// A timer fires in each long enough gap between words. Inside a turn, that is a cut-off.
function drawTimerMarks(view, top, bottom) {
  const { context, toX, getItems, setColor, setFont } = view;
  const words = getItems("word");
  const lastTurnId = getItems("turn").at(-1)?.turn_id;
  setFont("11px");
  words.forEach((word, index) => {
    const nextWord = words[index + 1];
    const time = word.end + SILENCE_TIMER_SECONDS;
    const hasFired = nextWord ? time <= nextWord.start : word.turn_id === lastTurnId;
    if (!hasFired || time > view.time || time < view.startTime - 1) return;
    const isCutOff = nextWord?.turn_id === word.turn_id;
    const x = toX(time);
    setColor(isCutOff ? "error" : "muted");
    context.fillRect(x - 0.5, top, 1, bottom - top);
    context.fill(new Path2D(`M ${x} ${bottom} l 5 8 h -10 z`));
    context.textAlign = "center";
    context.fillText(isCutOff ? "timer cuts off" : "timer", x, bottom + 16);
    context.textAlign = "start";
  });
}
