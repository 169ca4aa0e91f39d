// The page's use of the server, through OpenAI's API.

class KeyError extends Error {}

async function request(path, key, options = {}) {
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const response = await fetch(path, { headers, ...options }).catch(error => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    throw new KeyError(key ? "That API key is wrong." : "Enter the server's API key above.");
  }
  const body = await response.json().catch(() => null);  // A proxy's is not JSON.
  throw new Error(body?.error?.message ?? `The server answered with status ${response.status}.`);
}

async function decoderNames(key) {
  const { data } = await (await request("v1/models", key)).json();
  const names = data.filter(card => card.task === "generate").map(card => card.id);
  if (!names.length) throw new Error("None of this server's models generates text.");
  return names;
}

// The choice in each chunk of a streamed answer.
async function* complete(fields, key, signal) {
  const body = JSON.stringify({ ...fields, stream: true, return_token_ids: true });
  const response = await request("v1/chat/completions", key, { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { value, done } = await reader.read();
    if (done) throw new Error("The answer was cut off.");
    const events = (rest + value).split("\n\n");
    rest = events.pop();
    for (const event of events.filter(event => event.startsWith("data: "))) {
      if (event === "data: [DONE]") return;
      const chunk = JSON.parse(event.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk.choices[0];
    }
  }
}
