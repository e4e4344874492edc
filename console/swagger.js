// Starts Swagger UI at /docs. The spec lists tools only to a caller with a credential, so it is read again with one.

/** @param {any} ui @param {Record<string, {value: string}>} credentials */
async function showOwnTools(ui, credentials) {
  const headers = { authorization: `Bearer ${Object.values(credentials)[0]?.value}` };
  const response = await fetch("/openapi.json", { headers });
  if (response.ok) ui.specActions.updateSpec(await response.text());
}

const wrapActions = {
  authorize: (/** @type {Function} */ original, /** @type {any} */ ui) => (/** @type {any} */ credentials) => {
    void showOwnTools(ui, credentials);
    return original(credentials);
  },
};

/** @type {any} */ (window).SwaggerUIBundle({
  dom_id: "#swagger-ui",
  url: "/openapi.json",
  deepLinking: true,
  // Left alone, it would send the spec's address to a validator on the internet.
  validatorUrl: "none",
  plugins: [() => ({ statePlugins: { auth: { wrapActions } } })],
});
