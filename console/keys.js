// The dialog that takes a key and an end user.

import { amendAddress, credentials, events, setCredentials } from "./api.js";
import { byId } from "./dom.js";

const dialog = /** @type {HTMLDialogElement} */ (byId("key-dialog"));
const keyInput = /** @type {HTMLInputElement} */ (byId("key"));
const userInput = /** @type {HTMLInputElement} */ (byId("user"));

let refused = false;

/** True after a 401, so that polling does not ask for a key again and again. */
export function isRefused() {
  return refused;
}

function askForKey(reason = "") {
  byId("key-reason").textContent = reason;
  byId("key-reason").hidden = !reason;
  ({ key: keyInput.value, user: userInput.value } = credentials());
  dialog.showModal();
  keyInput.select();
}

function labelButton() {
  const { key, user } = credentials();
  byId("open-key").textContent = user ? `${key ? "Key" : "No key"}, as ${user}` : key ? "Change key" : "Set key";
}

/** @param {string} key @param {string} user */
function useKey(key, user) {
  dialog.close();
  keyInput.value = userInput.value = "";
  refused = false;
  setCredentials(key, user);
  labelButton();
}

/** `local` links here with its random key, in a fragment, which no request or log carries. */
function takeKeyFromAddress() {
  if (!location.hash.startsWith("#key=")) return;
  setCredentials(decodeURIComponent(location.hash.slice("#key=".length)), "");
  history.replaceState(null, "", location.pathname);
}

export function setUpKey() {
  takeKeyFromAddress();
  labelButton();
  byId("open-key").onclick = () => askForKey();
  byId("close-key").onclick = () => dialog.close();
  byId("forget-key").onclick = () => {
    amendAddress({ user: undefined });
    useKey("", "");
  };
  byId("key-form").onsubmit = (event) => {
    event.preventDefault();
    useKey(keyInput.value.trim(), userInput.value.trim());
  };
  events.addEventListener("unauthorized", () => {
    if (!refused) askForKey(credentials().key ? "The server did not accept this key." : "This server needs a key.");
    refused = true;
  });
}
