"use strict";

// An upload or a restore can take minutes. The button shows that.
addEventListener("submit", (event) => {
  if ("slow" in event.target.dataset && !event.defaultPrevented) {
    event.target.ariaBusy = event.target.querySelector("button").ariaBusy = "true";
  }
});
