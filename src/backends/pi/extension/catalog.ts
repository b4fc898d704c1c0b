// An extension of its own, for the Settings pages: lists pi's providers, or logs in to one or out of it. pi's RPC can do
// neither, so this talks in JSON lines while pi loads it, and then ends pi.
import { writeSync } from "node:fs";
import { createInterface } from "node:readline";
import { ModelRuntime, SettingsManager } from "@earendil-works/pi-coding-agent";

const lines = createInterface({ input: process.stdin });

/** pi has turned `process.stdout` aside. A pipe takes a short line whole, so a long list goes out in many. */
function say(line: object): void {
  for (;;) {
    try {
      writeSync(1, `${JSON.stringify(line)}\n`);
      return;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
    }
  }
}

function hear(signal?: AbortSignal): Promise<string> {
  return new Promise((resolve, reject) => {
    const answer = (line: string): void => resolve(JSON.parse(line) as string);
    lines.once("line", answer);
    signal?.addEventListener("abort", () => {
      lines.off("line", answer);
      reject(new Error("cancelled"));
    });
  });
}

async function list(runtime: ModelRuntime, wanted: string): Promise<void> {
  const stored = new Set((await runtime.listCredentials()).map((credential) => credential.providerId));
  for (const { id, name, auth } of runtime.getProviders()) {
    const subscription = auth.oauth?.isSubscription ? auth.oauth.name : undefined;
    say({ provider: { id, name, subscription, is_logged_in: stored.has(id) } });
  }
  for (const { id, name, cost } of wanted ? runtime.getModels(wanted) : []) {
    say({ model: { id, name, input_cost: cost.input, output_cost: cost.output } });
  }
}

async function logIn(runtime: ModelRuntime, provider: string): Promise<void> {
  const settings = SettingsManager.create(process.cwd());
  await runtime.login(
    provider,
    "oauth",
    {
      prompt(prompt) {
        say({ question: { text: prompt.message, choices: prompt.type === "select" ? prompt.options : [] } });
        return hear(prompt.signal);
      },
      notify(event) {
        if (event.type === "auth_url") say({ hint: { text: "Sign in on this page.", link: event.url } });
        else if (event.type === "device_code") say({ hint: { text: `Enter the code ${event.userCode} on this page.`, link: event.verificationUri } });
        else if (event.type === "info") say({ hint: { text: event.message } });
      },
    },
    { getDeviceId: () => settings.getOrCreateDeviceId() },
  );
  await settings.flush();
  // Some providers tell their models only to somebody who is logged in.
  await runtime.refresh({ providers: [provider], allowNetwork: true, signal: AbortSignal.timeout(15_000) });
}

export default async function (): Promise<void> {
  const { EVIE_PI_ACTION: action, EVIE_PI_PROVIDER: provider = "" } = process.env;
  try {
    const runtime = await ModelRuntime.create();
    if (action === "log-in") await logIn(runtime, provider);
    else if (action === "log-out") await runtime.logout(provider);
    else await list(runtime, provider);
    await runtime.settleCredentialWrites();
    say({ end: null });
  } catch (error) {
    say({ end: error instanceof Error ? error.message : String(error) });
  }
  process.exit(0);
}
