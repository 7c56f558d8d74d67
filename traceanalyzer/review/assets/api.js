// Calls the server, and words its refusals for someone who has only this page.

const UNREACHABLE = "The server cannot be reached. Accepted uploads are safe.";

/** Explain a refusal. An answer without our `error` came from a proxy in front of the server. */
function reasonFor(status, answer) {
  if (status === 401) return "Your sign-in has expired. Sign in again at the bottom of the window.";
  if (answer?.error) return answer.error;
  if (status === 413) return "The upload is too large for the proxy in front of this server. Compress it, or ask the operator to raise the proxy's limit.";
  return `The server cannot be reached through its proxy (error ${status}). Try again, or tell the operator.`;
}

/** Fetch from the server. A failure throws an error that has a message to show, and the `status` if there was an answer. */
async function call(path, method = "GET", options = {}) {
  const response = await fetch(path, { method, ...options }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.ok) return response;
  const { status } = response;
  throw Object.assign(new Error(reasonFor(status, await response.json().catch(() => null))), { status });
}

/** Make the sign-in form trade the token for a session cookie, and call `then` once it has. */
function onSignIn(then) {
  one("#sign-in").addEventListener("submit", async (event) => {
    event.preventDefault();
    const token = one("#token").value.trim().replace(/[^!-~]/g, " "); // a header can hold nothing else
    try {
      await call("/api/session", "POST", { headers: { Authorization: `Bearer ${token}` } });
    } catch (error) {
      const textContent = error.status === 401 ? "That is not the token." : error.message;
      Object.assign(one("#token-trouble"), { textContent, hidden: false });
      return one("#token").select();
    }
    one("#token-trouble").hidden = true;
    one("#token").value = "";
    then();
  });
}
