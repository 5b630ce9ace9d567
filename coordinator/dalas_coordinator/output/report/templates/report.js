// Ties each spectrogram to its player. The page is complete without this.
const margin = +getComputedStyle(document.documentElement).getPropertyValue("--left");
for (const voice of document.querySelectorAll(".voice")) {
  const [audio, lane, playhead] = ["audio", ".lane", ".playhead"].map((s) => voice.querySelector(s));
  const seconds = +lane.dataset.seconds;
  // The share of the lane that the frequency labels take, in whichever drawing is shown.
  const inset = () =>
    margin / [...lane.querySelectorAll("svg")].find((svg) => svg.clientWidth).viewBox.baseVal.width;
  const follow = () => {
    playhead.hidden = false;
    playhead.style.left = `${100 * (inset() + ((1 - inset()) * audio.currentTime) / seconds)}%`;
  };
  const animate = () => audio.paused || (follow(), requestAnimationFrame(animate));
  audio.addEventListener("seeking", follow);
  audio.addEventListener("play", () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
    animate();
  });
  lane.addEventListener("click", (event) => {
    const { left, width } = lane.getBoundingClientRect();
    const share = ((event.clientX - left) / width - inset()) / (1 - inset());
    audio.currentTime = Math.max(share, 0) * seconds;
    audio.play().catch(() => {}); // The player itself shows that its file is missing.
  });
}
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
