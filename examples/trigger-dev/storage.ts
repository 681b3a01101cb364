import { snapshotStorage } from "chatsnap";
import { z } from "zod";

export const clientDataSchema = z.object({ userId: z.string() });
export type ClientData = z.infer<typeof clientDataSchema>;

/** The URL comes from CHATSNAP_URL, which has its own prefix in each environment. */
export const storage = snapshotStorage<ClientData>({ tenant: ({ userId }) => userId });
